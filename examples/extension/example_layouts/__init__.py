"""Two layouts from outside dataprep. This module only names their parts, so listing the layouts stays quick."""

from dataprep.kinds import Layout

# A layout for a built-in kind gets that kind's reader, preview, deep checks and containers.
PREFIXED = Layout("classification", "example_layouts.prefixed:PrefixedSource", "example_layouts.audits:prefixed")

# A layout with a kind of its own.
SOUNDS = Layout(
    "example_layouts.sound_kind:KIND", "example_layouts.sounds:SoundSource", "example_layouts.audits:sounds", "Sounds"
)
