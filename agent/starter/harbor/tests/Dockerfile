# It needs Rust, a C compiler and git, and a glibc at least as new as the one that tailbench was built with.
ARG BASE_IMAGE={{BASE_IMAGE}}
FROM ${BASE_IMAGE}

# Down to the repository, the agent's image and the verifier's are the same, so that Docker builds this once.
ENV TAILBENCH_CACHE_DIR=/var/cache/tailbench
COPY tailbench /usr/local/bin/tailbench
# A login shell drops Cargo's folder from the PATH.
RUN chmod 755 /usr/local/bin/tailbench && \
    ln -s /usr/local/cargo/bin/cargo /usr/local/cargo/bin/rustc /usr/local/bin/

# Builds the libraries that programs use, without tower and with it, so that no eval needs the network.
RUN tailbench init /tmp/warm && cd /tmp/warm && \
    tailbench run smoke --clock virtual && \
    echo 'use tower as _;' >>program/src/main.rs && \
    tailbench run smoke --clock virtual && \
    rm -r /tmp/warm

# Not in /app, where the agent's program arrives: a missing program must not be taken for the baseline.
COPY repository /tests/repository
WORKDIR /tests/repository
RUN git init --quiet --initial-branch=main && \
    git config user.name tailbench && \
    git config user.email tailbench@example.invalid && \
    git add --all && \
    git commit --quiet --message='Start from the baseline'

COPY test.sh /tests/test.sh
