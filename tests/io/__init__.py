from autoimb.cli.frames import read_batches


def read_frames(*args, **options):
    return (batch.frame for batch in read_batches(*args, **options))
