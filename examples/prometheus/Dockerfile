# Prometheus is one static program. Build with the folder that holds it as the context.
FROM scratch
COPY prometheus /prometheus
USER 65534:65534
ENTRYPOINT ["/prometheus"]
