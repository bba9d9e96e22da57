// The server draws the page. This swaps in each part that changed, so scrolling stays put.
const lost = Object.assign(document.createElement("p"), {
  className: "notice",
  role: "alert",
  textContent: "The server does not answer. This is the last that it sent; still trying.",
});

async function refresh() {
  const main = document.querySelector("main");
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (!answer.ok) throw new Error(answer.statusText);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    const parts = [...page.querySelector("main").children];
    lost.remove();
    parts.forEach((part, at) => {
      const shown = main.children[at];
      if (!shown) main.append(part);
      else if (!shown.isEqualNode(part)) shown.replaceWith(part);
    });
    while (main.children.length > parts.length) main.lastElementChild.remove();
  } catch {
    main.querySelector("header").after(lost);
  }
}

(function later() {
  setTimeout(() => (document.hidden ? later() : refresh().then(later)), 1500);
})();
