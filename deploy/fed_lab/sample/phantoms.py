"""Drawn heads, chests and retinas. Finding 0 is healthy, and each higher one looks different."""

import math

import numpy as np

from fed_lab.sample.canvas import Canvas, Phantom, Plane, inside, paint


def head(canvas: Canvas, finding: int) -> Phantom:
    """An axial MRI slice. Tumours enhance as a ring (1), lie on the skull (2) or midline (3)."""
    image, lesion = canvas.blank(), canvas.blank()
    skull = canvas.distance(0, 0, 0.72, 0.88) + 0.012 * canvas.texture(5)
    paint(image, inside(skull, 0.02), canvas.between(0.5, 0.75))
    paint(image, inside(skull / 0.95, 0.02), 0.08)
    brain = inside(skull / 0.88, 0.02)
    paint(image, brain, 0.33 + 0.02 * canvas.texture(24))
    paint(image, inside(skull / 0.66 + 0.16 * canvas.texture(15), 0.25) * brain, 0.45)
    sulci = inside(np.abs(canvas.texture(17)) / 0.13, 1.2) * (1 - inside(skull / 0.6, 0.4))
    paint(image, 0.8 * sulci * brain, 0.14)
    paint(image, 0.8 * inside(np.abs(canvas.x) / 0.012, 1) * brain, 0.14)
    width, height = canvas.between(0.04, 0.09), canvas.between(0.16, 0.3)
    for side in (-1, 1):
        bowed = (canvas.x - side * (0.07 + 1.1 * canvas.y**2)) / width
        paint(image, inside(np.hypot(bowed, canvas.y / height), 0.3), 0.1)
    for _ in range(math.ceil(finding / 3)):
        lesion = np.maximum(lesion, _tumour(canvas, image, brain, (finding - 1) % 3))
    return canvas.finish(image, lesion, canvas.between(0.01, 0.03))


def _tumour(canvas: Canvas, image: Plane, brain: Plane, kind: int) -> Plane:
    angle = canvas.between(0, 2 * math.pi)
    depth = canvas.between(0.3, 0.55) if kind == 0 else 0.72
    x, y = 0.72 * depth * math.cos(angle), 0.88 * depth * math.sin(angle)
    radius = canvas.between(0.13, 0.21)
    if kind == 2:
        x, y, radius = 0, canvas.between(-0.42, -0.3), canvas.between(0.1, 0.14)
    distance = canvas.distance(x, y, radius, radius * canvas.between(0.8, 1.2))
    distance += (0.16 if kind == 0 else 0.04) * canvas.texture(18)
    tumour = inside(distance, 0.15) * brain
    paint(image, 0.7 * inside(distance / 1.35, 0.5) * brain, 0.25)
    paint(image, tumour, canvas.between(0.62, 0.9) + 0.05 * canvas.texture(40))
    if kind == 0:
        paint(image, inside(distance / 0.6, 0.4) * brain, 0.22)
    return tumour


def chest(canvas: Canvas, finding: int) -> Phantom:
    """A frontal X-ray, with as many patches of consolidation as the finding's number."""
    image, lesion = canvas.blank() + 0.05, canvas.blank()
    body = inside(canvas.distance(0, 0.3, 0.92, 1.35) + 0.03 * canvas.texture(4), 0.1)
    paint(image, body, 0.58 + 0.12 * canvas.y + 0.04 * canvas.texture(6))
    lungs = canvas.blank()
    for side in (-1, 1):
        lung = canvas.distance(side * 0.39, 0.05, 0.31, 0.74) + 0.05 * canvas.texture(6)
        dome = canvas.distance(side * 0.36, canvas.between(0.8, 0.98), 0.5, 0.42)
        lungs += inside(lung, 0.2) * (1 - inside(dome, 0.12))
    heart = canvas.distance(0.1, 0.3, canvas.between(0.24, 0.34), 0.3)
    lungs *= 1 - inside(heart, 0.2)
    paint(image, lungs, 0.2 + 0.025 * canvas.texture(36))
    ribs = np.sin(canvas.between(26, 34) * (canvas.y - 0.55 * canvas.x**2) + canvas.between(0, 6))
    image += 0.09 * ribs.clip(0, 1) * inside(canvas.distance(0, 0, 0.78, 0.85), 0.2)
    image += inside(np.abs(canvas.x) / 0.08, 0.6) * body * (0.12 + 0.02 * np.sin(60 * canvas.y))
    for _ in range(finding):
        x = canvas.between(0.36, 0.48) * (1 if canvas.random.random() < 0.5 else -1)
        distance = canvas.distance(x, canvas.between(-0.35, 0.25), canvas.between(0.17, 0.28))
        patch = inside(distance + 0.2 * canvas.texture(20), 0.6) * lungs
        paint(image, patch, canvas.between(0.5, 0.68) + 0.07 * canvas.texture(50))
        lesion = np.maximum(lesion, patch)
    return canvas.finish(image, lesion, canvas.between(0.008, 0.02))


def retina(canvas: Canvas, finding: int) -> Phantom:
    """A fundus photograph: bleeds from grade 1, exudates from 2 and new vessels from 4."""
    image, lesion = np.zeros((canvas.size, canvas.size, 3), np.float32), canvas.blank()
    field = canvas.distance(0, 0, 0.93)
    paint(image, inside(field, 0.02), (0.8, canvas.between(0.3, 0.45), canvas.between(0.1, 0.2)))
    image *= (1 - 0.35 * field**2 + 0.05 * canvas.texture(7))[..., None]
    side = 1 if canvas.random.random() < 0.5 else -1
    disc = side * canvas.between(0.4, 0.55), canvas.between(-0.12, 0.12)
    paint(image, 0.5 * inside(canvas.distance(-0.12 * side, 0, 0.16), 1.5), (0.4, 0.13, 0.06))
    paint(image, inside(canvas.distance(*disc, 0.12), 0.5), (1, 0.85, 0.55))
    away = canvas.distance(*disc, 1)
    bearing = np.arctan2(np.abs(canvas.y - disc[1]), side * (disc[0] - canvas.x))
    course = np.sin(5 * (bearing + 0.8 * away) + 0.6 * canvas.texture(7))
    vessels = inside(np.abs(course) * (away + 0.05) / 0.06, 1) * inside(field, 0.02)
    paint(image, 0.7 * vessels, (0.42, 0.08, 0.05))
    marks = [(0.04, (0.22, 0.02, 0.02))] * (4 * finding)
    marks += [(0.04, (1, 0.92, 0.45))] * (4 * (finding - 1))
    marks += [(0.09, (0.3, 0.03, 0.03))] * (2 * (finding - 2))
    ragged = 0.2 * canvas.texture(40)
    for radius, colour in marks:
        spot = canvas.between(-0.55, 0.55), canvas.between(-0.55, 0.55)
        mark = inside(canvas.distance(*spot, radius * canvas.between(0.6, 1.1)) + ragged, 0.5)
        paint(image, mark, colour)
        lesion = np.maximum(lesion, mark)
    if finding >= 4:
        tangle = inside(away / 0.35, 0.4)
        paint(image, tangle * inside(np.abs(canvas.texture(36)) / 0.25, 1), (0.45, 0.05, 0.05))
        lesion = np.maximum(lesion, tangle)
    return canvas.finish(image, lesion, canvas.between(0.004, 0.012))
