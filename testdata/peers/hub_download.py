"""hub_download.py CACHE: downloads a model with huggingface_hub, from a hub in this process.

Unless the file `ready` exists, the hub makes it and stalls half way.
"""

import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HALF = b"x" * (16 << 20)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.send_header("ETag", '"' + "e" * 64 + '"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("Content-Length", str(2 * len(HALF)))
        self.end_headers()

    def do_GET(self):
        if "/resolve/" not in self.path:
            self.send_error(404)
            return
        self.do_HEAD()
        self.wfile.write(HALF)
        if not Path("ready").exists():
            while not any(path.stat().st_size for path in Path(sys.argv[1]).rglob("*.incomplete")):
                time.sleep(0.05)
            Path("ready").touch()
            time.sleep(600)
        self.wfile.write(HALF)


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        "HF_HUB_DOWNLOAD_TIMEOUT": "600",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    import huggingface_hub

    path = huggingface_hub.hf_hub_download("own/model", "weights.bin", cache_dir=sys.argv[1])
    warnings = huggingface_hub.scan_cache_dir(sys.argv[1]).warnings
    print(f"{Path(path).stat().st_size} bytes, {len(warnings)} warnings")


main()
