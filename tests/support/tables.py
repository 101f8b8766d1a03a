"""Images with tables, as their makers lay them out."""

import json

from tests.support.files import put
from tests.support.pictures import encoded, noise

ANIMALS = ("cat", "dog", "ant")


def photo(seed):
    return encoded(noise(40, 30, seed))


def put_images(folder, *names, first_seed=0):
    for seed, name in enumerate(names, first_seed):
        put(folder / name, photo(seed))
    return folder


def kaggle(folder):
    """One class, ids with no extension, columns of each type, and a test split with no labels."""
    put_images(folder, *(f"train/{n:03d}.jpg" for n in range(9)), *(f"test/{n:03d}.jpg" for n in range(3)))
    rows = "".join(f'{n:03d},{ANIMALS[n % 3]},{n / 10},{2**40 + n},"seen, {n}"\n' for n in range(9))
    put(folder / "train.csv", "id,label,weight,serial,note\n" + rows)
    put(folder / "test.csv", "id,weight\n" + "".join(f"{n:03d},{n}.5\n" for n in range(3)))
    return folder


def hugging_face(folder):
    """Several labels, a caption and a vector."""
    for split, count, first_seed in (("train", 9, 0), ("validation", 3, 9)):
        put_images(folder / split, *(f"p{n}.jpg" for n in range(count)), first_seed=first_seed)
        rows = (
            {"file_name": f"p{n}.jpg", "labels": ANIMALS[: n % 4], "text": f"Caf\u00e9 {n}", "vector": [n / 3, 0.1]}
            | {"indoors": n > 1}
            for n in range(count)
        )
        put(folder / split / "metadata.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return folder
