"""Prints each figure beside its target, and draws the rates."""

from dataclasses import dataclass, field


@dataclass
class Report:
    missed: list[str] = field(default_factory=list)
    # Contexts per second, by layout and contestant.
    rates: dict[str, dict[str, float]] = field(default_factory=dict)

    def note(self, text):
        print(f"  {text}", flush=True)

    def at_least(self, what, figure, target, unit="x"):
        self._judge(what, f"{figure:.2f}{unit}", f"at least {target}{unit}", figure >= target)

    def at_most(self, what, figure, target, unit="x"):
        self._judge(what, f"{figure:.2f}{unit}", f"at most {target}{unit}", figure <= target)

    def _judge(self, what, figure, target, met):
        self.note(f"{what:<52}{figure:>12}   {target:<18}{'met' if met else 'MISSED'}")
        self.missed += [] if met else [what]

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
