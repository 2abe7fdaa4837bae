// A typed field and a slider for each measure. The field's text is the budget, and the slider only writes into it.

const STEPS = 1000;

// As on the command line: 300M, 16MiB, 2.5 ms. NaN for anything else.
function parseAmount(text) {
  const match = text.trim().toLowerCase().match(/^([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *([a-z%]*)$/);
  return match ? match[1] * PAGE.factors[match[2]] : NaN;
}

function fits(network, budgets) {
  return budgets.every((limit, place) => limit === null || (network.values[place] !== null && sign(place) * (network.values[place] - limit) <= 0));
}

// Four digits, rounded so that the network which has this very value still fits.
function lenientText(value, place) {
  if (value === 0) return "0";
  const unit = 10 ** (Math.floor(Math.log10(Math.abs(value))) - 3);
  const nearest = readable(value);
  return sign(place) * (value - parseAmount(nearest)) <= 0 ? nearest : readable(parseAmount(nearest) + sign(place) * Math.max(unit, Math.abs(value) >= 1000 ? 1 : 0));
}

// Costs that span more than a factor of ten get a logarithmic slider.
function sliderScale({ low, high }) {
  const [to, from] = low > 0 && high > 10 * low ? [Math.log, Math.exp] : [(value) => value, (value) => value];
  return {
    valueAt: (step) => from(to(low) + (step / STEPS) * (to(high) - to(low))),
    stepOf: (value) => (value <= low ? 0 : value >= high ? STEPS : (STEPS * (to(value) - to(low))) / (to(high) - to(low))),
  };
}

// Returns the field. `apply` takes the limit, or null for none.
function addBudget(place, text, apply) {
  const { name, unit, maximize } = measures[place];
  const scale = sliderScale(ends[place]), open = maximize ? 0 : STEPS;
  const box = add($("budgets"), "div");
  const caption = `${name} at ${maximize ? "least" : "most"}${unit && `, ${unit}`}`;
  const field = Object.assign(add(add(box, "label", caption), "input"), { type: "text", autocomplete: "off", placeholder: "any", value: text });
  const slider = Object.assign(add(box, "input"), { type: "range", autocomplete: "off", min: 0, max: STEPS, ariaLabel: caption });
  const complaint = add(box, "small");
  const read = () => {
    const amount = parseAmount(field.value), limit = Number.isNaN(amount) ? null : amount;
    const isInvalid = limit === null && field.value.trim() !== "";
    field.ariaInvalid = isInvalid;
    complaint.textContent = isInvalid ? "Not applied: type a number such as 2.5 or 300M." : "";
    slider.ariaValueText = limit === null ? "any" : field.value;
    return limit;
  };
  field.oninput = () => {
    const limit = read();
    slider.value = limit === null ? open : scale.stepOf(limit);
    apply(limit);
  };
  slider.oninput = () => {
    field.value = +slider.value === open ? "" : lenientText(scale.valueAt(+slider.value), place);
    apply(read());
  };
  return field;
}
