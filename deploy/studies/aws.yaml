# EC2 machines that the run launches and terminates. Needs `dask-cloudprovider[aws]` and `backfold[s3]`.
# Run it from a machine inside the VPC, and replace every value in capitals.
name: aws-example
data:
  path: s3://YOUR_BUCKET/rates.parquet
  time: date
  target: y
  horizon: 5
split: {scheme: cpcv, groups: 10, test_groups: 2, embargo: 5}
models:
  forest:
    steps:
      - class: sklearn.ensemble.RandomForestRegressor
    grid: {max_depth: [4, 8, 16], min_samples_leaf: [20, 100, 500]}
# Workers read the sorted table from here too.
store: s3://YOUR_BUCKET/backfold
cluster:
  class: dask_cloudprovider.aws.EC2Cluster
  params:
    region: eu-west-1
    vpc: YOUR_VPC
    subnet_id: YOUR_SUBNET
    # Required. It should admit its own members, and the driver on port 8786.
    security_groups: [YOUR_SECURITY_GROUP]
    use_private_ip: true
    # A role that may read the bucket.
    iam_instance_profile: {Name: YOUR_PROFILE}
    # The machines pull it with no login. For a private one, add a `docker login` command to `extra_bootstrap`.
    docker_image: YOUR_IMAGE
    scheduler_instance_type: m6i.large
    worker_instance_type: c6i.2xlarge
    # A machine terminates when its Dask process ends, as after the idle timeout.
    auto_shutdown: true
  adapt: {minimum: 1, maximum: 16}
  idle_timeout: 10minutes
  # A launch that takes longer is given up, and its machines are terminated.
  worker_timeout: 15minutes
  fit_timeout: 1h
