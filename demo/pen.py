"""Drawing in a figure's own coordinates, so that one description serves every size."""

from dataclasses import dataclass, field

from PIL import ImageDraw

Colour = tuple[int, int, int]
Point = tuple[float, float]
Box = tuple[float, float, float, float]  # x1, y1, x2, y2


def mix(first: Colour, second: Colour, amount: float) -> Colour:
    """Return the colour that lies `amount` of the way from `first` to `second`."""
    red, green, blue = (round(a + (b - a) * amount) for a, b in zip(first, second, strict=True))
    return red, green, blue


def darker(colour: Colour, amount: float = 0.25) -> Colour:
    return mix(colour, (20, 22, 40), amount)


def lighter(colour: Colour, amount: float = 0.25) -> Colour:
    return mix(colour, (255, 255, 255), amount)


@dataclass
class Pen:
    """Draws with x to the right and y upwards from `origin`, and tracks what it has covered.

    A negative `x_scale` mirrors the figure.
    """

    canvas: ImageDraw.ImageDraw
    origin: Point
    x_scale: float
    y_scale: float
    _touched: list[Point] = field(default_factory=list)

    def rectangle(self, box: Box, colour: Colour, radius: float = 0.0) -> None:
        pixels = self._box(box)
        shortest_side = min(pixels[2] - pixels[0], pixels[3] - pixels[1])
        corner = int(min(radius * self.y_scale, shortest_side / 2 - 2))
        self.canvas.rounded_rectangle(pixels, max(corner, 0), colour)

    def ellipse(self, box: Box, colour: Colour) -> None:
        self.canvas.ellipse(self._box(box), colour)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self.ellipse(_square(centre, radius), colour)

    def ring(self, centre: Point, radius: float, width: float, colour: Colour) -> None:
        self.canvas.ellipse(self._box(_square(centre, radius)), None, colour, self._width(width))

    def polygon(self, points: list[Point], colour: Colour) -> None:
        self.canvas.polygon([self._point(point) for point in points], colour)

    def stroke(self, points: list[Point], width: float, colour: Colour) -> None:
        """Draw a line with round joints and ends."""
        self.canvas.line([self._point(point) for point in points], colour, self._width(width))
        for point in points:
            self.disc(point, width * 0.45, colour)

    def start_measuring(self) -> None:
        """Leave what has been drawn so far, such as a shadow or a pole, out of `extent`."""
        self._touched.clear()

    def extent(self) -> Box:
        """Return the box around everything drawn, in pixels."""
        xs, ys = zip(*self._touched, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    def _point(self, point: Point) -> Point:
        pixel = self.origin[0] + point[0] * self.x_scale, self.origin[1] - point[1] * self.y_scale
        self._touched.append(pixel)
        return pixel

    def _box(self, box: Box) -> Box:
        (x1, y1), (x2, y2) = self._point(box[:2]), self._point(box[2:])
        return min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)

    def _width(self, width: float) -> int:
        return max(1, round(width * self.y_scale))


def _square(centre: Point, radius: float) -> Box:
    x, y = centre
    return x - radius, y - radius, x + radius, y + radius
