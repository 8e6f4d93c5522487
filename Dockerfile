# The image for `chatstorm run --on kubernetes`. Its tag is the version of the command that submits:
#   docker build -t REGISTRY/chatstorm:0.1.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /installed/bin/chatstorm /usr/local/bin/chatstorm
USER 65532
ENTRYPOINT ["/usr/local/bin/chatstorm"]
