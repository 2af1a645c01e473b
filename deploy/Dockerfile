# One image for the driver, Prefect and Dask, so that their versions agree. From the repository's root:
#   docker build -f deploy/Dockerfile -t backfold .
# Any Debian or Ubuntu image whose `python` is 3.11 or later and has `venv`.
ARG BASE=python:3.12-slim

FROM $BASE AS build
COPY pyproject.toml README.md LICENSE constraints.txt /source/
COPY pipeline /source/pipeline
COPY flows /source/flows
# The libraries that your models need, such as "lightgbm xgboost-cpu".
ARG PACKAGES=""
RUN python -m venv /opt/backfold \
    && /opt/backfold/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[s3]" $PACKAGES

FROM $BASE
# LightGBM and XGBoost need OpenMP's library.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 backfold \
    && install --directory --owner backfold /study /home/backfold/.prefect
COPY --from=build /opt/backfold /opt/backfold
ENV PATH=/opt/backfold/bin:$PATH \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false
USER 1000
WORKDIR /study
CMD ["backfold", "--help"]
