import gzip
import hashlib
import pickle
import socket
import threading
import time
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import yaml

from stackcade.data import download, sources
from stackcade.data.dataset import Dataset
from stackcade.data.parsers import parse_dataset
from stackcade.data.sources import (
    DatasetDownloadSpec,
    DigestMismatchError,
    compute_fetch_cache_key,
    fetch_dataset,
)

# In the USPS format: the label, then the pixels.
FILES = {"train.gz": gzip.compress(b"1 0.5 -0.0\n2 0.25 1\n", mtime=0), "test.gz": b"1 0 0.75\n"}
X = np.array([[0.5, 0], [0.25, 1], [0, 0.75]])
DIGEST = hashlib.sha256(X.tobytes() + np.array([1, 2, 1], "<i8").tobytes() + b"((3, 2), 1)")
SPEC = DatasetDownloadSpec("usps", DIGEST.hexdigest(), "a test", files=list(FILES))


@pytest.fixture(autouse=True)
def isolate_environment(monkeypatch):
    monkeypatch.delenv(sources.MIRROR_ENV_VAR, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "BACKOFF_SECONDS", 0)


@pytest.fixture
def data_directory(tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.fixture
def mirror(data_directory, monkeypatch):
    monkeypatch.setenv(sources.MIRROR_ENV_VAR, str(data_directory))
    return data_directory


@pytest.fixture
def faults():
    """The server's next responses, before it serves files: HTTP statuses or names of failures."""
    return []


@pytest.fixture
def server(data_directory, faults):
    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            match faults.pop(0) if faults else None:
                case None:
                    super().do_GET()
                case "disconnect":
                    pass
                case "timeout":
                    self.rfile.read()  # Returns when the client closes the connection.
                case "truncate":
                    self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 9\r\n\r\n1")
                case "retry-after":
                    self.wfile.write(b"HTTP/1.0 503 Busy\r\nRetry-After: 7\r\n\r\n")
                case status:
                    self.send_error(status)

    handler = partial(Handler, directory=data_directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def wheel_spec(tmp_path, monkeypatch):
    """The data set's spec with a wheel, which is the only package that pip can find."""
    wheel = tmp_path / "digits-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("a.csv", "label,left,right\n1, .5, 0\n2, .25, 1.0\n")
        archive.writestr("b.csv", "1,0,.75\n")
        metadata = "Metadata-Version: 2.1\nName: digits\nVersion: 1\n"
        archive.writestr("digits-1.dist-info/METADATA", metadata)
        archive.writestr("digits-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    members = ["a.csv", "b.csv"]
    return replace(SPEC, wheel="digits==1", wheel_digest=digest, wheel_members=members)


@pytest.mark.parametrize("order", [["mirror", "upstream"], ["upstream", "mirror"], ["index"]])
def test_first_source_is_used_and_all_sources_give_the_same_rows(order, mirror, server, wheel_spec):
    dataset = fetch_dataset(replace(wheel_spec, upstream=[server + "/{file}"]), order)
    assert dataset.origin.source == order[0]
    assert dataset.plan.official_test_rows == 1
    np.testing.assert_array_equal(dataset.X, X)


def test_unresponsive_hosts_and_missing_files_are_skipped(server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUTS_SECONDS", (1,))
    with socket.create_server(("127.0.0.1", 0)) as unresponsive:
        hosts = [f"http://127.0.0.1:{unresponsive.getsockname()[1]}", f"{server}/moved", server]
        spec = replace(SPEC, upstream=[host + "/{file}" for host in hosts])
        assert fetch_dataset(spec, ["mirror", "upstream"]).origin.source == "upstream"


@pytest.mark.parametrize("fault", [429, 500, 503, "disconnect", "timeout", "truncate"])
def test_transient_error_is_retried(fault, faults, server, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUTS_SECONDS", (0.1, 10, 10))
    faults += [fault, 503]
    dataset = fetch_dataset(replace(SPEC, upstream=[server + "/{file}"]), ["upstream"])
    np.testing.assert_array_equal(dataset.X, X)


@pytest.mark.parametrize(("status", "expected_request_count"), [(403, 1), (404, 1), (503, 3)])
def test_retries_are_bounded(status, expected_request_count, faults, server):
    faults += [status] * 10
    assert fetch_dataset(replace(SPEC, upstream=[server + "/{file}"]), ["upstream"]).origin.missing
    assert 10 - len(faults) == expected_request_count


def test_retry_honors_the_retry_after_header(faults, server, monkeypatch):
    monkeypatch.setattr(time, "sleep", (delays := []).append)
    faults.append("retry-after")
    assert download.download_url(server + "/test.gz") == FILES["test.gz"]
    assert delays == [7]


@pytest.mark.parametrize(("retry_count", "is_missing"), [(0, True), (2, False)])
def test_pip_applies_the_users_timeout_and_retries(
    retry_count, is_missing, faults, server, wheel_spec, monkeypatch, capfd
):
    monkeypatch.setenv("PIP_FIND_LINKS", server)
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "0.7")
    monkeypatch.setenv("PIP_RETRIES", str(retry_count))
    faults += [503, "timeout"][: retry_count + 1]
    assert bool(fetch_dataset(wheel_spec, ["index"]).origin.missing) == is_missing
    if not is_missing:
        assert "0.7" in capfd.readouterr().err


def test_missing_dataset_has_no_rows_and_names_the_remedy(mirror, wheel_spec):
    (mirror / "test.gz").unlink()
    dataset = fetch_dataset(replace(wheel_spec, wheel="digits==2"), ["mirror", "index"])
    assert len(dataset.y) == 0
    for phrase in ["lacks test.gz", "could not download digits==2", sources.MIRROR_ENV_VAR]:
        assert phrase in dataset.origin.missing


@pytest.mark.parametrize("content", [b"1 0 0.76\n", b"<html>\nSign in", FILES["train.gz"][:20]])
def test_invalid_mirror_raises_even_if_another_source_remains(content, mirror, wheel_spec):
    (mirror / "test.gz").write_bytes(content)
    with pytest.raises(DigestMismatchError, match="mirror copy of usps"):
        fetch_dataset(wheel_spec, ["mirror", "index"])


@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize("content", [b"", b"<html>\nSign in", b"1 0 0.76\n"])
def test_host_with_invalid_content_is_skipped(content, data_directory, server, wheel_spec):
    (data_directory / "proxy").mkdir()
    for name in FILES:
        (data_directory / "proxy" / name).write_bytes(content)
    wrong_url, valid_url = server + "/proxy/{file}", server + "/{file}"
    np.testing.assert_array_equal(
        fetch_dataset(replace(SPEC, upstream=[wrong_url, valid_url]), ["upstream"]).X, X
    )
    spec = replace(wheel_spec, upstream=[wrong_url])
    message = fetch_dataset(spec, ["upstream", "mirror"]).origin.missing
    assert message.count("upstream copy of") == 1
    if not content:  # Once is enough for pip, which is slow to start.
        assert fetch_dataset(spec, ["upstream", "index"]).origin.source == "index"


def test_wheel_with_wrong_digest_is_rejected(wheel_spec):
    dataset = fetch_dataset(replace(wheel_spec, wheel_digest="0"), ["index"])
    assert "digits-1-py3-none-any.whl has SHA-256" in dataset.origin.missing


def test_published_file_digests_are_accepted_and_recorded(mirror):
    published = [hashlib.sha256(content).hexdigest() for content in FILES.values()]
    origin = fetch_dataset(replace(SPEC, digest="0", file_digests=published), ["mirror"]).origin
    assert (origin.verified, origin.digest) == ("published file digests", SPEC.digest)


def test_mirror_changes_the_cache_key_only_while_the_dataset_is_missing(
    data_directory, monkeypatch
):
    path = data_directory / "usps.npz"
    compute_key = partial(compute_fetch_cache_key, SPEC, ["mirror"], path)
    initial_key = compute_key()
    fetch_dataset(SPEC, ["mirror"]).write(path)
    assert compute_key() == initial_key

    monkeypatch.setenv(sources.MIRROR_ENV_VAR, str(data_directory))
    mirror_key = compute_key()
    assert mirror_key != initial_key
    fetch_dataset(SPEC, ["mirror"]).write(path)
    monkeypatch.delenv(sources.MIRROR_ENV_VAR)
    assert compute_key() == mirror_key


@pytest.mark.end_to_end
def test_workflow_refetches_only_the_missing_dataset(data_directory, server, run_snakemake):
    usps = {"digest": SPEC.digest, "files": list(FILES), "upstream": [server + "/{file}"]}
    config = {"originals": {"usps": usps}}
    targets = ["resources/data/usps.npz", "resources/data/wine.npz"]
    usps_path, wine_path = (data_directory / target for target in targets)
    run_snakemake(data_directory, config, *targets)
    assert Dataset.read(usps_path).origin.missing
    wine_mtime = wine_path.stat().st_mtime_ns

    run_snakemake(data_directory, config | {"sources": ["upstream"]}, *targets)
    np.testing.assert_array_equal(Dataset.read(usps_path).X, X)
    assert wine_path.stat().st_mtime_ns == wine_mtime


def test_every_failed_download_changes_the_cache_key(data_directory, server):
    spec, path = replace(SPEC, upstream=[server + "/moved/{file}"]), data_directory / "usps.npz"
    keys = set()
    for _ in range(3):
        keys.add(compute_fetch_cache_key(spec, ["upstream"], path))
        assert sources.fetch_to_file(spec, ["upstream"], path).missing
    assert len(keys) == 3


@pytest.mark.end_to_end
def test_next_run_retries_a_failed_download(data_directory, faults, server, run_snakemake):
    usps = {"digest": SPEC.digest, "files": list(FILES), "upstream": [server + "/{file}"]}
    config = {"originals": {"usps": usps}, "sources": ["upstream"]}
    target = "resources/data/usps.npz"
    faults.append(404)
    for expected_missing in (True, False):
        run_snakemake(data_directory, config, target)
        assert bool(Dataset.read(data_directory / target).origin.missing) == expected_missing
    assert "Nothing to be done" in run_snakemake(data_directory, config, target).stdout


@pytest.mark.parametrize(("name", "shape"), [("iris", (150, 4)), ("wine", (178, 13))])
def test_bundled_data_sets_match_the_configured_digests(name, shape):
    config = yaml.safe_load((Path(__file__).parents[2] / "config/datasets.yaml").read_text())
    assert (
        fetch_dataset(DatasetDownloadSpec(name, **config["originals"][name]), []).X.shape == shape
    )


def test_pickle_with_non_array_objects_is_rejected():
    with pytest.raises(pickle.UnpicklingError, match="not part of an array"):
        parse_dataset("mnist", [pickle.dumps(Path("a path"))])


def test_segment_parser_is_invariant_to_row_order():
    expected, actual = (
        parse_dataset("segment", [text]) for text in [b"1 2 3\n4 5 6\n", b"4,5,6\n1,2,3\n"]
    )
    np.testing.assert_equal(expected, actual)
