"""WAV files in class folders, as in `train/bark/17.wav`."""

import io
import wave
from dataclasses import dataclass

import numpy as np

from dataprep.converters import Built, FileItem, Listing, Request, Source, SplitListing
from dataprep.core import BadItemError, ClassEntry, DataError, hexdigest
from example_layouts.sound_kind import SCHEMA


@dataclass(frozen=True)
class SoundSource(Source):
    """Convert 16-bit mono WAV files that lie as SPLIT/CLASS/NAME.wav."""

    def list_items(self, request: Request) -> Listing:
        files = [(name.split("/"), blob) for name, blob in sorted(request.files().items()) if name.endswith(".wav")]
        if not files or any(len(parts) != 3 for parts, _ in files):
            raise DataError(f"{request.raw} must hold sounds as SPLIT/CLASS/NAME.wav.")
        names = sorted({parts[1] for parts, _ in files})
        classes = {name: ClassEntry(label, name, name) for label, name in enumerate(names)}
        splits = []
        for split in request.choose({parts[0] for parts, _ in files}):
            members = [(parts, blob) for parts, blob in files if parts[0] == split]
            items = [FileItem("/".join(parts[1:]), blob, classes[parts[1]], "sounds") for parts, blob in members]
            splits.append(SplitListing(split, SCHEMA, SoundBuilder(), items, found={"sounds": len(members)}))
        return Listing(tuple(classes.values()), splits)


@dataclass(frozen=True)
class SoundBuilder:
    def build(self, item: FileItem) -> Built:
        data = item.blob.read()
        try:
            with wave.open(io.BytesIO(data)) as sound:
                form, frames = sound.getparams(), sound.readframes(sound.getnframes())
        except (wave.Error, EOFError) as error:
            raise BadItemError("not-a-sound", f"it is not a WAV file ({error})") from None
        if (form.nchannels, form.sampwidth) != (1, 2):
            raise BadItemError("not-16-bit-mono", "it is not 16-bit mono")
        if len(frames) != 2 * form.nframes:
            raise BadItemError("damaged-sound", "it is cut short")
        samples = np.frombuffer(frames, np.int16)
        record = {"name": item.id, "label": item.entry.label, "rate": form.framerate, "samples": samples}
        return Built(record, hexdigest(data))

    def source_hash(self, item: FileItem) -> str:
        return hexdigest(item.blob.read())
