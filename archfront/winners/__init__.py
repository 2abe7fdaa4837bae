"""The networks that a run hands back: selected, built, timed, trained, verified and exported."""
