ARG PYTHON_IMAGE=python:3.13-slim
FROM ${PYTHON_IMAGE}
WORKDIR /shop
COPY python/app.py python/wire.py compose/client.py ./
ENV HOST=0.0.0.0 PORT=8080
CMD ["python3", "app.py"]
