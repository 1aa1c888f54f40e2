// A picture with its caption, and saving it under a name that says what it shows.

const MOST_NAME_BYTES = 220; // file systems allow 255

/** Joins some phrases into a file's name, of letters, digits and hyphens. If it is too long, the longest lose their middles. */
function fileName(phrases) {
  const words = phrases.map((phrase) => [...phrase.replaceAll("µ", "u").normalize("NFKD")
    .replace(/(?<=[a-z])\p{M}+/giu, "").normalize("NFC").replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").replace(/^-|-$/g, "")]);
  const name = () => words.map((letters) => letters.join("")).filter(Boolean).join("-");
  while (new Blob([name()]).size > MOST_NAME_BYTES) {
    const longest = words.reduce((a, b) => (b.length > a.length ? b : a));
    longest.splice(Math.floor(0.45 * longest.length), Math.ceil(0.1 * longest.length));
  }
  return name();
}

function download(name, blob) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

/** Puts a title above an SVG picture, since a saved one has no caption. */
function withTitle(svgText, title) {
  const picture = new DOMParser().parseFromString(svgText, "image/svg+xml").documentElement;
  const [width, height] = ["width", "height"].map((name) => Number(picture.getAttribute(name)));
  const lines = wrap(title, width - 16, 14), top = 8 + 18 * lines.length;
  picture.setAttribute("y", top);
  return new XMLSerializer().serializeToString(shape("svg", { width, height: height + top },
    shape("rect", { width, height: height + top, fill: "#fff" }),
    ...lines.map((line, row) => shape("text", { x: 8, y: 18 + 18 * row, "font-family": FONT, "font-size": 14, fill: INK }, line)),
    picture));
}

async function toPng(svgText) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svgText)}`;
  await image.decode();
  const canvas = element("canvas", { width: 3 * image.width, height: 3 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

/** A picture with a caption, and buttons that save what `toSvg` returns. `describe` gives the phrases that name it. */
function figure(caption, picture, toSvg, describe) {
  const save = (format, encode) => element("button", {
    title: `Save as ${format}`,
    onclick: async () => {
      const phrases = [DATA.title, ...describe()].filter(Boolean);
      download(`${fileName(phrases)}.${format.toLowerCase()}`, await encode(withTitle(await toSvg(), phrases.join(" · "))));
    },
  }, format);
  const buttons = [save("SVG", (text) => new Blob([text], { type: "image/svg+xml" })), save("PNG", toPng)];
  return element("figure", {}, element("figcaption", {}, element("span", {}, caption), buttons), picture);
}
