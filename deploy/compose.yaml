# Prefect and Dask on one machine. docs/clusters.md has the commands.
name: backfold

x-backfold: &backfold
  image: backfold
  # The image is built here. One of the same name from a registry would be a stranger's.
  pull_policy: never
  init: true
  restart: unless-stopped

services:
  prefect-server:
    <<: *backfold
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
    # Whoever reaches the API can run code on the worker, so it is published on loopback only.
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/backfold/.prefect"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 90s

  prefect-worker:
    <<: *backfold
    command: [prefect, worker, start, --pool, backfold, --type, process]
    environment:
      PREFECT_API_URL: http://prefect-server:4200/api
      BACKFOLD_STUDY_FOLDER: /study
    volumes:
      - ${STUDY_FOLDER:?Set STUDY_FOLDER to the folder that holds study.yaml}:/study
      - ./prefect.yaml:/deploy/prefect.yaml:ro
    networks: [default, dask]
    depends_on:
      prefect-server: {condition: service_healthy}
      dask-scheduler: {condition: service_started}

  # Whoever reaches the scheduler can run code on the workers, so its network leads nowhere else.
  dask-scheduler:
    <<: *backfold
    command: [dask, scheduler, --no-dashboard]
    networks: [dask]

  dask-worker:
    <<: *backfold
    command: [dask, worker, "tcp://dask-scheduler:8786", --nthreads, "1", --no-dashboard]
    networks: [dask]
    depends_on: [dask-scheduler]
    deploy:
      replicas: 2

networks:
  dask:
    internal: true

volumes:
  prefect:
