"""From images to a file that runs without archfront, in Python alone.

python examples/images_to_onnx.py [FOLDER]    # class folders; by default scikit-learn's digits
"""

import sys

import archfront

images = sys.argv[1] if len(sys.argv) > 1 else "digits"
run = archfront.search(
    space="nb201", resolution=8, objectives=["graph_score", "macs"], max={"macs": "3M"}, budget=300, winners=1
)
print(archfront.train(run, data=images, epochs=3))
exported = archfront.export(run, format="onnx")
print(f"{exported.files[0]} has a top-1 of {exported.card['figures']['top1']['value']:.1f}")
