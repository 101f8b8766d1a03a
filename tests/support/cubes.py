"""Small volumes in every container."""

import numpy as np

from dataprep.readers import VolumeReader, open_split

CONTAINERS = ["npy", "npy-fortran", "npy-v2", "npz", "h5", "h5-chunked", "zarr2", "zarr3", "nii", "nii.gz"]


def random_volume(seed, shape, dtype=np.float32):
    return (np.random.default_rng(seed).random(shape) * 100).astype(dtype)


def save(stem, kind, array):
    """One array, in a file or store whose path starts with `stem`."""
    path = stem.with_name(f"{stem.name}.{'zarr' if 'zarr' in kind else kind.partition('-')[0]}")
    path.parent.mkdir(parents=True, exist_ok=True)
    chunks = tuple(min(side, 3 + axis) for axis, side in enumerate(array.shape))
    if kind.startswith("npy"):
        with path.open("wb") as file:
            ordered = np.asfortranarray(array) if "fortran" in kind else array
            np.lib.format.write_array(file, ordered, version={"npy-v2": (2, 0), "npy-v3": (3, 0)}.get(kind))
    elif kind == "npz":
        np.savez_compressed(path, array)
    elif kind.startswith("h5"):
        save_hdf5(path, {"group/cube": array}, **({"chunks": chunks, "compression": "gzip"} if "-" in kind else {}))
    elif kind.startswith("zarr"):
        import zarr

        zarr.create_array(path, data=array, chunks=chunks, zarr_format=int(kind[-1]))
    else:
        import nibabel

        nibabel.save(nibabel.Nifti1Image(array, np.eye(4), dtype=array.dtype), path)
    return path


def save_hdf5(path, arrays, **options):
    import h5py

    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options)
    return path


def reassemble(out, split="train", field="data"):
    """Each volume from its blocks, read with stock NumPy. Overlaps must agree, and nothing may be left out."""
    entry, volumes, covered = open_split(out, split).manifest.splits[split], {}, {}
    for shard in entry.shards:
        block = np.load(out / shard.files[entry.schema.names.index(field)])
        name = shard.details["volume"]
        space = entry.details["volumes"][name]["shape"]
        whole = volumes.setdefault(name, np.zeros([*space, block.shape[3]], block.dtype))
        seen = covered.setdefault(name, np.zeros(space, bool))
        box = tuple(
            slice(start, start + side) for start, side in zip(shard.details["origin"], block.shape, strict=False)
        )
        np.testing.assert_array_equal(whole[box][seen[box]], block[seen[box]])
        whole[box], seen[box] = block, True
    assert all(seen.all() for seen in covered.values())
    return volumes


def draw_small(raw):
    """Volumes of one shape, each with a label and a file of three parameters."""
    for seed, (split, name) in enumerate([("train", name) for name in "abcdefg"] + [("val", "h"), ("val", "i")]):
        save(raw / split / "images" / name, "npy", random_volume(seed, (6, 5, 7, 2)))
        save(raw / split / "labels" / name, "npz", random_volume(seed + 9, (6, 5, 7), np.uint8) % 3)
        save(raw / split / "params" / name, "npy", random_volume(seed + 20, (3,)))
    return raw


def read_crops(path, split="train", **options):
    """An epoch's valid samples, as one batch."""
    batches = list(
        VolumeReader(path, split, **{"batch_size": 50, "crop": 3, "output": "numpy", "workers": 2} | options)
    )
    valid = np.concatenate([batch["valid"] for batch in batches])
    return {key: np.concatenate([batch[key] for batch in batches])[valid] for key in batches[0]}


def draw(raw):
    for seed, (split, name, depth) in enumerate(
        [("train", "a", 14), ("train", "b", 9), ("train", "c", 8), ("val", "d", 8)]
    ):
        save(raw / split / "images" / name, "npy", random_volume(seed, (depth, 12, 11, 2)))
        save(raw / split / "labels" / name, "npz", random_volume(seed + 9, (depth, 12, 11), np.uint8) % 3)
    return raw
