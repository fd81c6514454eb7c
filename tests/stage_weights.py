"""Download the pretrained weights that the tests use: python tests/stage_weights.py DIR"""

import sys

from sentence_transformers import SentenceTransformer

from fedlabelnoise.models.pretrained import staged_file, weights_for_staging

if __name__ == "__main__":
    folder = sys.argv[1]
    for name in ("resnet18.a1_in1k", "vit_small_patch14_dinov2.lvd142m"):
        staged_file(name, folder).write_bytes(weights_for_staging(name, ""))
    SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").save(f"{folder}/all-MiniLM-L6-v2")
