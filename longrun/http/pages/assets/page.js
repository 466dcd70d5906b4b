// Follows the job without reloading. Where this cannot run, the page's own refresh does that.
(() => {
  const progress = document.getElementById("progress");
  if (!progress) return;
  const bar = progress.querySelector("progress");
  const usualMessage = document.getElementById("message").textContent;
  const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

  // A screen reader speaks each change, so there must be none that changes nothing.
  function say(id, text) {
    const element = document.getElementById(id);
    if (element.textContent !== text) element.textContent = text;
  }

  function show(job) {
    for (const id of ["title", "count", "time"]) say(id, job[id]);
    say("message", usualMessage);
    document.title = job.percent === null ? job.title : `${job.percent}% · ${job.title}`;
    if (job.percent === null) bar.removeAttribute("value");
    else bar.value = job.percent;
  }

  // Null unless it is longrun that answered: during a deploy, a proxy may say anything.
  async function look() {
    try {
      const signal = AbortSignal.timeout(15000);
      const answer = await fetch(progress.dataset.status, { redirect: "manual", signal });
      const wantsLogin = answer.type === "opaqueredirect" || [401, 403].includes(answer.status);
      const job = wantsLogin ? { running: false } : await answer.json();
      return "running" in job || job.error === "job_not_found" ? job : null;
    } catch {
      return null;
    }
  }

  async function follow() {
    window.stop(); // Calls off the refresh, which would end on an error page if the server were away.
    for (let misses = 0; ; ) {
      const asked = performance.now();
      const job = await look();
      if (job === null) {
        if (++misses > 1) say("message", "Reconnecting… You do not need to send anything again.");
        await sleep(Math.min(misses * 0.25, 2));
      } else if (job.running) {
        misses = 0;
        show(job);
        await sleep(0.2 - (performance.now() - asked) / 1000);
      } else {
        location.reload();
        // Still here: the browser saved the answer as a file, or a redirect led to one.
        await sleep(2);
        document.querySelector("main").className = "done";
        document.title = "Done";
        say("title", "Done");
        say("message", "The work has finished.");
        return;
      }
    }
  }

  addEventListener("load", () => setTimeout(follow));
})();
