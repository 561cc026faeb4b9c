"""Records a run, and replays it with no server."""
