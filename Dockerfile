# The image for `tenure controller`. `tenure enforce export --controller IMAGE` prints its Deployment.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY themes themes
RUN cargo build --release --locked

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/tenure /tenure
ENTRYPOINT ["/tenure"]
