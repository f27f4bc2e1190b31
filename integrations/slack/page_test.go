package slack

import (
	"slices"
	"testing"
)

func TestACardAndItsThreadLinkToTheTasksPage(t *testing.T) {
	w := newWorld(t, socketMode)
	w.setting.Config.Pages.URL, w.setting.Start.ID = "https://sluice.test", state.ID
	w.place = w.service.Place(w.setting)
	card, page := cardWith("", ""), "https://sluice.test/tasks/"+state.ID
	if _, shown := w.post(card); !slices.Equal(shown.Active, []string{page + "?ask=" + card.ID}) {
		t.Errorf("the card links to %q", shown.Active)
	}
	w.must(w.place.End(t.Context(), w.thread, state))
	if links := w.slack.Messages()[0].Active; !slices.Equal(links, []string{page}) {
		t.Errorf("the thread links to %q", links)
	}
}
