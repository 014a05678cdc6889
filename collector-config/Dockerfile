FROM golang:1.26 AS build
WORKDIR /source
COPY builder.yaml .
RUN mkdir build queue \
    && CGO_ENABLED=0 go run go.opentelemetry.io/collector/cmd/builder@v0.165.0 --config builder.yaml

FROM debian:stable-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/build/collector/otelcol-feedback /usr/local/bin/
COPY --from=build --chown=10001 /source/queue /queue
COPY collector.yaml /etc/otelcol.yaml
USER 10001
ENTRYPOINT ["otelcol-feedback"]
CMD ["--config", "/etc/otelcol.yaml"]
