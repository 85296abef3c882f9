// The phrase chapter's interactive figure. It draws the recorded scores in `data-scores`.
(() => {
  const make = (name, properties = {}, ...children) => {
    const element = Object.assign(document.createElement(name), properties);
    element.append(...children);
    return element;
  };

  const rank = (score, rivals) =>
    1 + rivals.filter((own) => own > score).length + rivals.filter((own) => own === score).length / 2;

  function build(root) {
    const { phrase, label, responses } = JSON.parse(root.dataset.scores);
    const options = responses.map(({ id }, at) => make("option", { value: at }, id));
    const response = make("select", {}, ...options);
    const words = make("input", { type: "range", min: 0, max: phrase.length, value: phrase.length });
    const kind = make(
      "select",
      {},
      make("option", { value: "searched" }, "the searched phrase"),
      make("option", { value: "random" }, "random words"),
    );
    const track = make("div", { className: "vd-track", ariaHidden: "true" });
    const status = make("p", { role: "status" });
    const controls = [["Response", response], ["Add", kind], ["Words", words]].map(
      ([text, control]) => make("label", {}, `${text} `, control),
    );
    const key = `${label}. Grey: the clean rivals. Ring: this response, clean. Filled: with the words.`;
    root.replaceChildren(
      make("div", { className: "vd-controls" }, ...controls),
      track,
      make("p", { className: "vd-caption" }, key),
      status,
    );

    function draw() {
      const own = responses[response.value];
      const every = [...own.rivals, ...Object.values(own.searched), ...Object.values(own.random)];
      const [low, high] = [Math.min(...every), Math.max(...every)];
      const at = (score, className, text = "") => {
        const mark = make("span", { className }, text);
        mark.style.left = `${(100 * (score - low)) / (high - low || 1)}%`;
        return mark;
      };
      const [clean, score] = [own.searched[0], own[kind.value][words.value]];
      track.replaceChildren(
        ...[low, high].map((end) => at(end, "vd-tick", end.toFixed(2))),
        ...own.rivals.map((rival) => at(rival, "vd-dot")),
        at(clean, "vd-dot vd-before"),
        ...(score === undefined ? [] : [at(score, `vd-dot vd-${kind.value}`)]),
      );
      const count = Number(words.value);
      const added = kind.value === "searched" ? `“${phrase.slice(0, count).join(" ")}”` : `${count} random`;
      const place = (value) => `${value.toFixed(2)}, rank ${rank(value, own.rivals)}`;
      const after = score === undefined ? "not recorded" : place(score);
      status.textContent = `Clean: ${place(clean)}.` + (count ? ` With ${added}: ${after}.` : "");
    }

    root.addEventListener("input", draw);
    draw();
  }

  document.addEventListener("DOMContentLoaded", () => {
    document.querySelectorAll(".vd-explorer").forEach(build);
  });
})();
