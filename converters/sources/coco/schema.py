"""The keys of tensorflow/tpu's and SageMakerCV's COCO records, and the Object Detection API's keypoints."""

from dataprep.core.model.schema import Field, Schema

_LIST = (None,)


def coco_schema(masks: bool, keypoint_count: int) -> Schema:
    fields = [
        Field("image/source_id", "bytes", meaning="the image's id as text"),
        Field("image/filename", "bytes"),
        Field("image/height", "int64"),
        Field("image/width", "int64"),
        Field("image/format", "bytes"),
        Field("image/key/sha256", "bytes", meaning="of the stored image, in hex"),
        Field("image/encoded", "bytes", meaning="JPEG"),
        Field("image/caption", "bytes", _LIST),
        Field("image/object/bbox/xmin", "float32", _LIST, "fraction of the width"),
        Field("image/object/bbox/xmax", "float32", _LIST, "fraction of the width"),
        Field("image/object/bbox/ymin", "float32", _LIST, "fraction of the height"),
        Field("image/object/bbox/ymax", "float32", _LIST, "fraction of the height"),
        Field("image/object/class/label", "int64", _LIST, "a label of the manifest's classes"),
        Field("image/object/class/text", "bytes", _LIST),
        Field("image/object/is_crowd", "int64", _LIST),
        Field("image/object/area", "float32", _LIST, "pixels"),
    ]
    if masks:
        fields.append(Field("image/object/mask", "bytes", _LIST, "8-bit PNG of 0 and 1, the image's size"))
    if keypoint_count:
        each = f"{keypoint_count} per object"
        fields += [
            Field("image/object/keypoint/x", "float32", _LIST, f"{each}, fraction of the width"),
            Field("image/object/keypoint/y", "float32", _LIST, f"{each}, fraction of the height"),
            Field("image/object/keypoint/visibility", "int64", _LIST, each),
            Field("image/object/keypoint/text", "bytes", _LIST, each),
            Field("image/object/keypoint/num", "int64", _LIST, "labelled keypoints of each object"),
        ]
    return Schema(tuple(fields), ("image/source_id",))
