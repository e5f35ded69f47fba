"""Wrote format-1-recensored.pickle, with a release that saves in format 1. Never write it again.

That release left 0.07 * 100, which is a little above 7, uncensored.
"""

from pathlib import Path

import mlereg

if __name__ == "__main__":
    data = {"y": [0.07] * 4 + [0.25, 0.4, 0.18, 0.7, 0.33, 0.52]}
    with Path(__file__).with_name("format-1-recensored.pickle").open("xb") as file:
        mlereg.regression("I(y*100) ~ 1", data, censor=(7, None)).fit().save(file)
