"""Line coverage of a Python or Node server. The files in `hooks` run inside the server."""
