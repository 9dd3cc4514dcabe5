"""A pass over an object store whose requests take time."""

import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from multiprocessing import get_context
from urllib.parse import parse_qs

import zarr
from formats import PART, as_frame, remove, write_hdf5, write_lists
from harness import compare, heading, need_disk, race
from inputs import ROWS_A, WIDTH, grouped_rows

import daskseed

LATENCY = 0.03
STORES = {
    "Zarr": ("x.zarr", lambda X, path: zarr.create_array(path, data=X, chunks=(PART, WIDTH))),
    "Parquet, a list column": ("lists.parquet", write_lists),
    "Parquet, 64 columns": ("columns.parquet", lambda X, path: as_frame(X).to_parquet(path, row_group_size=PART)),
    "HDF5": ("x.h5", write_hdf5),
}


def serve(folder, latency, port):
    """S3's GET and HEAD over a folder, which is all that reading needs. moto would take most of the processor."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            time.sleep(latency.value)
            name, _, query = self.path.removeprefix("/bucket").partition("?")
            path = folder / name.lstrip("/")
            if "list-type" in query:
                return self.list(parse_qs(query).get("prefix", [""])[0])
            if not path.is_file():
                return self.start(404, 0)
            size = path.stat().st_size
            first, _, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")
            start, stop = (int(first), min(size, int(last or size) + 1)) if first else (max(0, size - int(last)), size)
            self.start(206 if "Range" in self.headers else 200, stop - start)
            if self.command == "GET" and stop > start:
                with path.open("rb") as file:
                    self.connection.sendfile(file, start, stop - start)
            return None

        do_HEAD = do_GET

        def list(self, prefix):
            entries = "".join(
                f"<Contents><Key>{prefix}{path.name}</Key><Size>{path.stat().st_size}</Size></Contents>"
                if path.is_file()
                else f"<CommonPrefixes><Prefix>{prefix}{path.name}/</Prefix></CommonPrefixes>"
                for path in sorted((folder / prefix).glob("*"))
            )
            body = f"<ListBucketResult><KeyCount>{int(bool(entries))}</KeyCount>{entries}</ListBucketResult>".encode()
            self.start(200, len(body))
            self.wfile.write(body)

        def start(self, status, length):
            self.send_response(status)
            self.send_header("Content-Length", str(length))
            self.send_header("ETag", '"0"')
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.request_queue_size = 128
    server.server_bind()
    server.server_activate()
    port.put(server.server_port)
    server.serve_forever()


@contextmanager
def bucket(folder):
    """The storage options for s3://bucket, and the latency to set."""
    context = get_context("spawn")
    latency, port = context.Value("d", 0.0), context.Queue()
    process = context.Process(target=serve, args=(folder, latency, port), daemon=True)
    process.start()
    try:
        yield {"anon": True, "endpoint_url": f"http://127.0.0.1:{port.get()}"}, latency
    finally:
        process.terminate()


def latency(settings):
    heading("`inertia` at k=100 on 1 GB in an S3 server on loopback: with 30 ms added to each request; without")
    need_disk(settings.scratch, 2e9)
    X = grouped_rows(ROWS_A)
    with bucket(settings.scratch) as (options, delay):

        def one_pass(name, seconds):
            delay.value = seconds
            daskseed.inertia(daskseed.read(f"s3://bucket/{name}", storage_options=options), X[:100])

        for what, (name, write) in STORES.items():
            write(X, settings.scratch / name)
            compare(what, *race(3, partial(one_pass, name, LATENCY), partial(one_pass, name, 0)))
            remove(settings.scratch / name)


BENCHMARKS = (latency,)
