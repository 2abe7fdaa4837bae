from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

from archfront import InputError
from archfront.datasets.images import Images
from archfront.migrations.images import Version1Data, Version2Data
from archfront.weights import ofa_checkpoint

NAME = "ofa_mbv3_d234_e346_k357_w1.0"
HELLO = "ce013625030ba8dba906f756967f9e9ca394464a"
"""What `echo hello | git hash-object --stdin` prints."""


def test_the_pinned_file_is_verified_after_download_and_in_the_cache(monkeypatch):
    monkeypatch.setenv("ARCHFRONT_CACHE", "cache")
    monkeypatch.delenv("ARCHFRONT_OFA_URL", raising=False)
    monkeypatch.setitem(ofa_checkpoint.GIT_BLOBS, 1.0, HELLO)
    find, cached = partial(ofa_checkpoint._checkpoint_file, None, 1.0), Path("cache/downloads", NAME)
    with ThreadingHTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(ofa_checkpoint, "URL", f"http://127.0.0.1:{server.server_port}")
        Path(NAME).write_bytes(b"other\n")
        with pytest.raises(InputError, match=f"not {HELLO}"):
            find()
        assert not cached.exists()
        Path(NAME).write_bytes(b"hello\n")
        cached.write_bytes(b"damaged")
        assert find().read_bytes() == b"hello\n"
        server.shutdown()
    assert find().read_bytes() == b"hello\n"


@pytest.mark.parametrize(("kind", "sides"), [(Version2Data, [183, 256, 298]), (Version1Data, [182, 256, 297])])
def test_photographs_are_resized_as_ofa_does_except_in_runs_of_version_1(kind, sides):
    images = Images(np.zeros((1, 128, 128, 3), np.uint8), np.array([0]))
    data = kind("photos", ["a"], images, images, 0)
    assert [data.preprocessing(size).resize for size in (160, 224, 260)] == sides
