"""One file per service that a message can be sent to; `registry.send` is the way in."""
