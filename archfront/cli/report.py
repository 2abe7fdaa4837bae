from archfront.cli import options as o
from archfront.cli.printing import print_run


def report(folder: o.Run) -> None:
    """Write a run's report and tables again, from its store."""
    from archfront.reports.files import write_outputs
    from archfront.store.run import writing

    with writing(folder) as run:
        write_outputs(run)
    print_run(run)
