"""The suite keys of the techniques in `mcproof.explore`, which lies below the forms that keys are written in."""
