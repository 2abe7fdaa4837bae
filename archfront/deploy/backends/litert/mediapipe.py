"""The format of MediaPipe's ImageClassifier: a `.tflite` file with float ends, a softmax, and metadata."""

from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Files, LoadedNetwork
from archfront.deploy.backends.litert.backend import LiteRt
from archfront.deploy.spec import NetworkSpec

_USAGE = """import mediapipe
from mediapipe.tasks.python import vision
with vision.ImageClassifier.create_from_model_path({file!r}) as network:
    found = network.classify(mediapipe.Image(mediapipe.ImageFormat.SRGB, np.array(image)))
scores = sorted((each.index, each.score) for each in found.classifications[0].categories)
logits = np.log(np.maximum([score for _, score in scores], 1e-30))"""


class MediaPipe(LiteRt):
    """Writes files that MediaPipe opens with their labels and normalisation. Here they are run in LiteRT."""

    format = "mediapipe"
    stem = "model.mediapipe"
    timed_precisions = ()
    timed_in = "litert"
    gives_logits = prefers_converter = False

    def write(self, spec: NetworkSpec) -> Files:
        from archfront.deploy.backends.litert.task_file import as_task_file

        if not spec.labels:
            raise InputError("a file for MediaPipe holds its labels and normalisation, so it needs trained weights")
        if spec.input_shape[0] != 3:
            raise InputError("MediaPipe's ImageClassifier takes only colour images, and the network takes grey ones")
        return {".tflite": as_task_file(super().write(spec)[".tflite"], spec.labels)}

    def usage(self, file: str, precision: Precision) -> str:
        return _USAGE.format(file=file)

    def open(self, path: Path) -> LoadedNetwork:
        """Load the file without its normalisation and its softmax, so that it runs as other formats do."""
        from archfront.deploy.backends.litert.task_file import plain_network

        with self.on_disk({".tflite": plain_network(path.read_bytes())}) as plain:
            return super().open(plain)
