// Visits site.js in headless Chromium, and writes that one visit as DevTools and as Playwright
// export it: node record.js URL PASSWORD FOLDER. CHROMIUM names a browser that is not on PATH.
import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { chromium } from 'playwright-core';

const [url, password, folder] = process.argv.slice(2);
const profile = `${folder}/profile`;
const browser = await chromium.launchPersistentContext(profile, {
  executablePath: process.env.CHROMIUM ?? execFileSync('which', ['chromium']).toString().trim(),
  args: ['--remote-debugging-port=0', '--remote-allow-origins=devtools://devtools', '--disable-gpu', '--disable-quic'],
  recordHar: { path: `${folder}/playwright.har`, content: 'embed', urlFilter: /^(http|ws):(?!.*\/devtools\/)/ },
});
try {
  const page = browser.pages()[0];
  const { targetInfo } = await (await browser.newCDPSession(page)).send('Target.getTargetInfo');
  const port = readFileSync(`${profile}/DevToolsActivePort`, 'utf8').split('\n')[0];
  const tools = await browser.newPage();
  await tools.goto(`devtools://devtools/bundled/devtools_app.html?panel=network&ws=127.0.0.1:${port}/devtools/page/${targetInfo.targetId}`);
  await tools.locator('.network-log-grid').waitFor({ state: 'attached' });
  // The panel shows before it records, and would miss the page itself.
  const isRecording = async () => (await import('./models/logs/logs.js')).NetworkLog.NetworkLog.instance().requests().length > 0;
  for (let tries = 0; !(await tools.evaluate(isRecording)); tries++) {
    if (tries === 600) throw new Error('DevTools records nothing');
    await page.evaluate(() => fetch('data:,ready').then(() => new Promise((resolve) => setTimeout(resolve, 50))));
  }

  await page.bringToFront();
  await page.goto(url);
  await page.fill('input', password);
  await page.click('button');
  await page.waitForFunction('document.title === "done"');

  // What "Export HAR (with sensitive data)" does.
  const exportHar = async () => {
    const [har, logs, common] = await Promise.all(['models/har/har', 'models/logs/logs', 'core/common/common'].map((name) => import(`./${name}.js`)));
    const requests = () => logs.NetworkLog.NetworkLog.instance().requests();
    while (!requests().some((it) => it.requestMethod === 'DELETE' && it.finished)) await new Promise((resolve) => setTimeout(resolve, 20));
    let text = '';
    await har.Writer.Writer.write({ write: async (chunk) => (text += chunk) }, requests(), { sanitize: false }, new common.Progress.Progress());
    return text;
  };
  writeFileSync(`${folder}/devtools.har`, await tools.evaluate(exportHar));
} finally {
  await browser.close();
}
