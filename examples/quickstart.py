"""Classify handwritten digits and cluster the colours of a photograph. Both come with scikit-learn."""

import numpy as np
from sklearn.datasets import load_digits, load_sample_image

import fastknn as fk


def main() -> None:
    print("The first run compiles the kernels that it needs; later runs load them.")
    images, digits = load_digits(return_X_y=True)
    known, unknown = slice(0, None, 2), slice(1, None, 2)
    predicted = fk.knn_classify(images[known], digits[known], images[unknown], k=3)
    right = np.count_nonzero(predicted == digits[unknown])
    print(f"Digits: {right} of {len(predicted)} classified correctly ({right / len(predicted):.1%}) by 3 neighbours")

    distances, indices = fk.knn(images, k=3)
    print(f"Image 0 shows a {digits[0]}. Its nearest are {indices[0]}, which show {digits[indices[0]]},", end=" ")
    print(f"at distances {distances[0].round(1)}")

    pixels = load_sample_image("china.jpg").reshape(-1, 3)
    fit = fk.kmeans(pixels, 16, random_state=0)
    error = np.sqrt(fit.inertia / pixels.size)
    print(f"Photograph: {len(pixels):,} pixels in 16 colours after {fit.n_iter} steps, RMS error {error:.1f} of 255")


if __name__ == "__main__":
    main()
