package removal

import "kdir/store"

// Replace begins the rewrite of some segments without records that are to go. The originals are
// copied to the backup directory before the replacement takes their place.
func (g *Guard) Replace(editor *store.Editor, segments []*store.Segment) (*store.Replacement, error) {
	editor.KeepReplaced = g.DelayUnlink
	return editor.Replace(segments)
}

// Repairer cuts the damage out of a log and rebuilds its files. It is safe for concurrent use.
type Repairer func(*store.Log, store.LogConfig, store.Repair) error

// Repairer returns the way to repair a node's logs. The bytes that leave a log are saved first, in the backup directory if there is one.
func (g *Guard) Repairer(w *store.Writer) Repairer {
	g.arm(w)
	return w.Repair
}

// Erase opens a log from which records are to go without a trace. So nothing is backed up or only marked,
// whatever the guards say. The caller ends with Editor.EndErasing.
func (g *Guard) Erase(w *store.Writer, log *store.Log, leftovers []*store.File) (*store.Editor, error) {
	w.BackupDir = ""
	editor, err := w.BeginErasing(log, g.view.Policy.LogConfig(log.Topic), leftovers)
	if err == nil {
		editor.ReplaceDirect = true
	}
	return editor, err
}
