# It has Rust, a C compiler and git. Its glibc must be at least as new as the one that tailbench was built with.
FROM rust:1.95-trixie

ENV TAILBENCH_CACHE_DIR=/var/cache/tailbench
COPY tailbench /usr/local/bin/tailbench
# A login shell drops Cargo's folder from the PATH.
RUN chmod 755 /usr/local/bin/tailbench && \
    ln -s /usr/local/cargo/bin/cargo /usr/local/cargo/bin/rustc /usr/local/bin/

# Not in /app, where the agent's program arrives: a missing program must not be taken for the baseline.
COPY repository /tests/repository
WORKDIR /tests/repository
RUN git init --quiet --initial-branch=main && \
    git config user.name tailbench && \
    git config user.email tailbench@example.invalid && \
    git add --all && \
    git commit --quiet --message='Start from the baseline'

# Builds the libraries that programs use, without tower and with it, so that no eval needs the network.
RUN tailbench run scenarios/smoke.toml --clock virtual && \
    { cat program/src/main.rs && echo 'use tower as _;'; } >warm.rs && \
    tailbench run scenarios/smoke.toml --clock virtual --file warm.rs && \
    rm -r warm.rs results

COPY test.sh /tests/test.sh
