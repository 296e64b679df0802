"""Write each policy's state in the present format. Run it when a format or a policy is new.

Files that exist stand for what users hold, so they are never rewritten.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from streamrep.storage.files import FORMAT_VERSION


def main():
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from policy_table import POLICIES, agent_for, play

    folder = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    listing = folder / "contents.json"
    contents = json.loads(listing.read_text()) if listing.exists() else {}
    for name in POLICIES:
        if name not in contents:
            agent = agent_for(name)
            play(agent, name, 0, 520)
            for _ in range(2):
                agent.choose()
            agent.save(folder / f"{name}.state")
            found = agent.representation
            contents[name] = {
                "stats": asdict(agent.stats),
                "projection": (found.basis @ found.basis.T).tolist(),
                "mean": found.mean.tolist(),
                "next": agent.choose().action.tolist(),
            }
    listing.write_text("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in contents.items()) + "\n}\n")


if __name__ == "__main__":
    main()
