"""`streamrep check`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from streamrep.core.errors import InputError
from streamrep.core.text import printable

if TYPE_CHECKING:
    from streamrep.serving.journal.verification import Finding


def check(
    folder: Annotated[Path, Argument(metavar="DIR", help="A stopped service's folder, or a backup.")],
    repair: Annotated[
        bool, Option("--repair", help="Set aside what is damaged, so that the rest can be served.")
    ] = False,
) -> None:
    """Verify a state folder or a backup, and say what is damaged.

    \b
    streamrep check shop
    streamrep check shop.tar
    streamrep check shop --repair

    The exit status is 0 if nothing is damaged, or if all damage has been set aside, and otherwise 1.
    """
    from streamrep.serving.journal import repair as repairs
    from streamrep.serving.shards.shard import count_in, path_of

    if not folder.exists():
        raise InputError(f"there is no folder {folder}")
    with ExitStack() as stack:
        root = folder if folder.is_dir() else _unpacked(folder, repair, stack)
        shards, found = count_in(root), list["Finding"]()
        for path in [path_of(root, n, shards) for n in range(shards)] if shards else [root]:
            own = repairs.check(path)
            for finding in own:
                print(printable(f"{path.name}/{finding}" if shards else str(finding)))
            if repair and {each.state for each in own} - {"set aside"} == {"damaged"}:
                repairs.repair(path, shards or 1)
                print(printable(f"Set that aside. The rest of {path} can be served."))
                own = repairs.check(path)
            found += own
    states = {finding.state for finding in found}
    if "lost" in states:
        print("This cannot be repaired. Restore a backup.")
    elif "damaged" in states:
        print("Restore a backup, or run this again with --repair to set the damage aside and keep the rest.")
    else:
        print("Everything else is whole." if states else "Every file is whole.")
        return
    raise Exit(1)


def _unpacked(archive: Path, repair: bool, stack: ExitStack) -> Path:
    import tarfile

    if repair:
        raise InputError(f"--repair needs a folder; unpack {archive} into one first")
    scratch = stack.enter_context(tempfile.TemporaryDirectory(".tmp", f".{archive.name}.", archive.parent))
    try:
        with tarfile.open(archive) as tar:
            tar.extractall(scratch, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"{archive} is not a whole tar archive: {str(error).splitlines()[-1]}") from None
    return Path(scratch)
