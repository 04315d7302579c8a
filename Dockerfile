# The small install, serving an ONNX export. This file has not been built or run.
#
#   docker build --tag bert-tf .
#   export BERT_TF_API_KEY=$(openssl rand -hex 24)
#   docker run --env BERT_TF_API_KEY --publish 5000:5000 --stop-timeout 30 \
#     --volume "$PWD/exports/reviews:/model:ro" bert-tf

FROM python:3.14-slim AS build
COPY . /source
RUN python -m venv /opt/bert-tf \
    && /opt/bert-tf/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source/deploy

# The bytecode is kept here: the service cannot write it, and would compile at every start.
FROM python:3.14-slim
COPY --from=build /opt/bert-tf /opt/bert-tf
ENV PATH=/opt/bert-tf/bin:$PATH
RUN useradd --uid 10001 --create-home bert
# A number, so that Kubernetes' runAsNonRoot can check it.
USER 10001
EXPOSE 5000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 5000); c.request('GET', '/health'); assert c.getresponse().status == 200"]
ENTRYPOINT ["bert-tf"]
# On this address, `serve` refuses to start unless BERT_TF_API_KEY is set.
CMD ["serve", "--model", "/model", "--host", "0.0.0.0"]
