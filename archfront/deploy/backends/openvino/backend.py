"""The OpenVINO backend."""

from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Backend, Files
from archfront.deploy.backends.onnx_runtime import OnnxRuntime
from archfront.deploy.spec import NetworkSpec


class OpenVino(Backend):
    """Writes OpenVINO's IR by running its converter on the ONNX file. A quantised file stays quantised."""

    format = "openvino"
    suffixes = (".xml", ".bin")
    default_provider = "CPU"
    packages = ("openvino",)
    runner = "archfront.deploy.backends.openvino.runner"

    def write(self, spec: NetworkSpec) -> Files:
        import openvino

        with OnnxRuntime().on_disk(OnnxRuntime().write(spec)) as source:
            converted = openvino.convert_model(source, input=[list(spec.batch_shape)])
            openvino.save_model(converted, source.with_suffix(".xml"), compress_to_fp16=False)
            return {suffix: source.with_suffix(suffix).read_bytes() for suffix in self.suffixes}

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        return self.write(spec), "openvino.convert_model"

    def usage(self, file: str, precision: Precision) -> str:
        return (
            'import os\nos.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"\nimport openvino\n'
            f'network = openvino.compile_model({file!r}, "CPU", {{"INFERENCE_PRECISION_HINT": "f32"}})\n'
            "logits = network(pixels.transpose(2, 0, 1)[None])[0][0]"
        )
