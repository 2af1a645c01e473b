"""A second read in one process sees what others have written since the first."""

import io
import zipfile

import fsspec
import pytest

from backfold.io.reading import read_table
from backfold.study.reading import ReadOptions
from buckets import s3_bucket

pytestmark = pytest.mark.xdist_group("s3")


@pytest.fixture(scope="module")
def bucket():
    with s3_bucket() as url:
        yield url


def write(url, content):
    """Through a file system of its own, as another process would."""
    fsspec.filesystem("s3", skip_instance_cache=True).pipe_file(url, content)


def read(location):
    return read_table(location, ReadOptions())["x"].tolist()


@pytest.mark.parametrize("form", ["{}/*.csv", "{}", "simplecache::{}/*.csv"])
def test_added_replaced_and_removed_files(bucket, tmp_path, form):
    folder = f"{bucket}/{tmp_path.name}"
    location = form.format(folder)
    write(f"{folder}/a.csv", b"x,y\n1,0\n")
    # The user's own code may have listed the folder too.
    fsspec.filesystem("s3").ls(folder)
    assert read(location) == [1]
    write(f"{folder}/b.csv", b"x,y\n2,0\n")
    assert read(location) == [1, 2]
    write(f"{folder}/a.csv", b"x,y\n3,0\n4,0\n")
    assert read(f"{folder}/a.csv") == [3, 4]
    assert read(location) == [3, 4, 2]
    fsspec.filesystem("s3", skip_instance_cache=True).rm_file(f"{folder}/b.csv")
    assert read(location) == [3, 4]


@pytest.mark.parametrize("form", ["zip://*.csv::{}", "zip://*.csv::simplecache::{}"])
def test_a_replaced_archive(bucket, tmp_path, form):
    url = f"{bucket}/{tmp_path.name}/all.zip"
    for count in (1, 2):
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for number in range(count):
                archive.writestr(f"{number}.csv", f"x,y\n{number},0\n")
        write(url, content.getvalue())
        fsspec.filesystem("s3").ls(url.rpartition("/")[0])
        assert read(form.format(url)) == list(range(count))
