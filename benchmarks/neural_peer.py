"""SASRec (Kang and McAuley, 2018) from cornac on Beauty, as streams.py scores it, with its training time.

It needs `pip install cornac torch`, and runs on one core. FOLDER is as for streams.py.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import time
from pathlib import Path

import numpy as np
from cornac.data import SequentialDataset
from cornac.models import SASRec
from stream_data import CREDITS, beauty_sequences
from stream_peers import best_ten, gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    sequences, _ = beauty_sequences(options.folder, 0, False)
    rows = [(user, item, place) for user, own in enumerate(sequences) for place, item in enumerate(own[:-2])]
    data, start = SequentialDataset.build(rows, "SIT", seed=0), time.process_time()
    model = SASRec(
        embedding_dim=64, max_len=15, dropout=0.4, learning_rate=0.002, n_epochs=options.epochs, seed=0
    )
    model.fit(data)
    seconds, numbers, gains = time.process_time() - start, data.iid_map, []
    for own in sequences:
        past = [numbers[item] for item in own[:-1] if item in numbers]
        gains.append(gain(best_ten(model.score(0, past)[: len(numbers)], past), numbers.get(own[-1], -1)))
    print(f"nDCG@10 {np.mean(gains):.4f}, after {options.epochs} epochs in {seconds:.0f} s of one core")
    print(f"beauty: {CREDITS['beauty']}")


if __name__ == "__main__":
    main()
