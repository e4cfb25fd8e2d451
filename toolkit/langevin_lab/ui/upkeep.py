"""Unseen parts of every served page, which keep it quick and connected."""

from panel.custom import JSComponent


class QuietStyles(JSComponent):
    """Bokeh rewrites a plot's stylesheets at each paint, changed or not, and the browser restyles it each time."""

    _esm = """
    export function render() {
      const sheet = window.Bokeh?.require?.("core/dom").InlineStyleSheet?.prototype, update = sheet?._update
      if (update) sheet._update = function(css) { if (css != this.css) update.call(this, css) }
    }
    """


class Reloader(JSComponent):
    """After a dropped connection, reloads the page once the server answers. The address holds all of its state.

    Panel's own `reconnect` leaves a Material page blank, and cannot outlast its session.
    """

    _esm = """
    export function render({view}) {
      let leaving = false
      addEventListener("beforeunload", () => { leaving = true; setTimeout(() => leaving = false, 10000) })
      const probe = document.querySelector("script[src*=bokeh]").src
      const retry = () => setTimeout(async () => {
        const answer = await fetch(probe, {method: "HEAD", cache: "no-store"}).catch(() => null)
        answer?.ok && !leaving ? location.reload() : retry()
      }, 1000)
      view.model.document.on_event("connection_lost", () => {
        const notice = Object.assign(document.createElement("p"), {role: "alert"})
        notice.textContent = "The connection was lost. Runs go on, and the page will reload when the server answers."
        notice.style = "position: fixed; inset: auto 0 0; z-index: 9999; margin: 0; padding: 12px; " +
          "font: 14px sans-serif; text-align: center; color: black; background: #ffd98a"
        if (!leaving) document.body.append(notice)
        retry()
      })
    }
    """
