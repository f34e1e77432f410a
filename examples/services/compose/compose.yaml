# A shop with its own Redis, as it would run in development. In this folder:
#
#   tailbench eval --scenario ../shop.toml \
#       --base-command 'docker compose up shop' --command 'docker compose -f compose.yaml -f hedged.yaml up shop'

services:
  shop:
    build: { context: .., dockerfile: compose/Dockerfile, args: [PYTHON_IMAGE] }
    ports: ["8080:8080"]
    environment:
      # tailbench puts the simulated downstreams in place of these.
      STOCK_URL: http://stock.internal
      ORDERS_URL: http://orders.internal
      REDIS_HOST: redis
    depends_on:
      redis: { condition: service_healthy }

  redis:
    image: ${REDIS_IMAGE:-redis:7}
    command: [redis-server, --dir, /data]
    volumes: ["sales:/data"]
    healthcheck: { test: [CMD, redis-cli, ping], interval: 200ms, retries: 100 }

volumes:
  sales:
