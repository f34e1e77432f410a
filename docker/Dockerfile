ARG RUST_IMAGE=rust:1.95-bookworm
ARG DEBIAN_IMAGE=debian:bookworm-slim

# The harness and the program's libraries are built apart from the program, so that an edit of that compiles it alone.
FROM ${RUST_IMAGE} AS libraries
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY agent agent
COPY harness harness
COPY ladder ladder
COPY program/Cargo.toml program/
RUN mkdir program/src && cp ladder/policies/concurrent.rs program/src/main.rs && \
    cargo build --locked --release --package tailbench-frontend --package program --bins

FROM libraries AS build
COPY program/src program/src
# Cargo goes by times, and a copy keeps that of the original.
RUN touch program/src/main.rs && \
    cargo build --locked --release --package tailbench-frontend --package program --bins

FROM ${DEBIAN_IMAGE} AS sockets
# A new volume takes its mode from here, and the three run as different users.
RUN mkdir --mode=777 /calls /control /requests

# Neither the scenarios nor the harness are in this image.
FROM sockets AS program
COPY --from=build /src/target/release/program /usr/local/bin/
USER 65534:65534
ENTRYPOINT ["sh", "-c", "umask 0 && exec \"$@\"", "sh"]

FROM sockets AS harness
COPY --from=libraries /src/target/release/loadgen /src/target/release/downstreams /usr/local/bin/
COPY docker/as-owner.sh /usr/local/bin/as-owner
ENTRYPOINT ["sh", "/usr/local/bin/as-owner"]
