"""Prints each figure beside its goal and its floor, and draws the rates."""

from dataclasses import dataclass, field


@dataclass
class Report:
    # The figures that are worse than their floor, and those that only fall short of their goal.
    worse: list[str] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)
    # Contexts per second, by layout and contestant.
    rates: dict[str, dict[str, float]] = field(default_factory=dict)

    def note(self, text):
        print(f"  {text}", flush=True)

    def at_least(self, what, figure, goal, unit="x", *, floor=None):
        """The floor is what ebbtide already does, less the machine's noise. With none, it is the goal."""
        floor = goal if floor is None else floor
        self._judge(what, f"{figure:.2f}{unit}", f">= {goal}", figure >= goal, floor, figure >= floor)

    def at_most(self, what, figure, goal, unit="x", *, floor=None):
        floor = goal if floor is None else floor
        self._judge(what, f"{figure:.2f}{unit}", f"<= {goal}", figure <= goal, floor, figure <= floor)

    def _judge(self, what, figure, goal, met, floor, holds):
        verdict = "met" if met else "not met" if holds else "WORSE THAN ITS FLOOR"
        self.note(f"{what:<56}{figure:>12}   goal {goal:<9}floor {floor:<7}{verdict}")
        if not met:
            (self.unmet if holds else self.worse).append(what)

    def chart(self):
        """An SVG bar chart."""
        scale = 420 / max(rate for rates in self.rates.values() for rate in rates.values())
        shapes, y = ['<text x="10" y="20" font-weight="bold">Contexts deleted per second</text>'], 28
        for layout, rates in self.rates.items():
            y += 12
            shapes.append(f'<text x="10" y="{y + 13}" font-weight="bold">{layout}</text>')
            for name, rate in rates.items():
                colour, width = "#0b7285" if name == "ebbtide" else "#adb5bd", round(rate * scale)
                shapes += [
                    f'<text x="190" y="{y + 13}" text-anchor="end">{name}</text>',
                    f'<rect x="200" y="{y}" width="{width}" height="17" fill="{colour}"/>',
                    f'<text x="{206 + width}" y="{y + 13}">{rate:,.0f}</text>',
                ]
                y += 21
        frame = f'width="690" height="{y + 10}"'
        head = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} font-family="sans-serif" font-size="13">'
        return "\n".join([head, f'<rect {frame} fill="white"/>', *shapes, "</svg>\n"])
