// Plays the arena's page in headless Chromium, and leaves a picture of it in the page's folder.
const { chromium } = require("playwright-core");
const { pathToFileURL } = require("node:url");

async function main(folder) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 680 } });
    const crashes = [];
    page.on("pageerror", (error) => crashes.push(error));
    const sees = (where, text) => page.locator(where, { hasText: text }).first().waitFor({ timeout: 30_000 });
    const edit = async (module, change) => {
      await page.getByRole("button", { name: module }).click();
      await page.fill("#editor", change(await page.inputValue("#editor")));
    };

    await page.goto(pathToFileURL(`${folder}/index.html`).href);
    await sees("#news li", "Round 1");
    await sees("#field text", "K");

    await edit("Knight", (source) => source.replace('M.look = "K"', 'M.look = "Ω"'));
    await sees("#status", "reloaded Knight");
    await sees("#field text", "Ω");
    await sees("#news li", "falls");
    await page.screenshot({ path: `${folder}/page.png` });

    const ogre = async (code) => edit("Ogre", (source) => source.replace(/^(-- test\n.*\n)?/, `-- test\n${code}\n`));
    await ogre("while true do end");
    await sees("#status", "time limit exceeded");
    await ogre("local function again() string.gsub('x', '.', again) end again()");
    await sees("#status", "stack overflow");
    await ogre("local _ = ('x'):rep(1e9)");
    await sees("#status", "not enough memory");
    await ogre("<b>");
    await sees("#status", "Ogre.lua:2: unexpected symbol near '<'");
    await ogre("");
    await sees("#status", "reloaded Ogre");
    await sees("#news li", "Round 2");
    if (crashes.length > 0) throw crashes[0];
  } finally {
    await browser.close();
  }
}

main(process.argv[2]).catch((error) => {
  console.error(error);
  process.exit(1);
});
