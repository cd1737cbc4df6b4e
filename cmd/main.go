// Package cmd is kdir's command line: flags in, a result out to the renderer.
//
// Each command is one file with one constructor, listed in commands.go. The
// constructor describes the command in a spec and hands app.command its run
// function. A command that reads ends in app.ui.Render, a check in app.report,
// and one that writes in app.runPlan.
package cmd

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"kdir/pkg/base/failure"
	"kdir/pkg/base/ui"
	"kdir/store"
	"kdir/store/secret"
)

// Exit codes.
const (
	exitDone    = 0
	exitFailed  = 1
	exitInvalid = 2
	exitFound   = 3
	exitInUse   = 4
)

// Main runs kdir as this process and returns its exit code.
func Main() int {
	return mainWithClock(time.Now)
}

func mainWithClock(clock func() time.Time) int {
	// A closed pipe must not kill a command between two writes to a log dir.
	signal.Ignore(syscall.SIGPIPE)
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
		// A closing terminal sends it twice, and the second must not end the process at once.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	app := newApp(ui.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Getenv, clock)
	app.environ = os.Environ()
	// The first signal stops at the next safe point; a second ends the process at once.
	defer context.AfterFunc(ctx, func() {
		stop()
		app.exitIfStuck()
	})()
	return app.execute(ctx, argsOf(os.Args))
}

// execute runs one command line. It is the only place where errors become exit codes.
func (a *app) execute(ctx context.Context, args []string) int {
	root := newRoot(a, args)
	a.args = routeDropIn(root, args)
	root.SetArgs(a.args)
	command, err := root.ExecuteContextC(ctx)
	if err = without(err, isClosedOutput); err == nil {
		return exitDone
	}
	if a.running == nil && !failure.IsInvalid(err) {
		err = failure.Invalid("%w\nSee `%s --help`", err, command.CommandPath())
	}
	if isInterruption(ctx, err) {
		err = a.interruption(ctx, err)
	}
	a.ui.Fail(withoutSplitSecrets(err, args))
	a.explainMissingServerProperties(err)
	if isDropIn(command) {
		return exitFailed // Kafka's tools have no other
	}
	a.suggestServerProperties(err)
	return exitCode(err)
}

// withoutSplitSecrets hides the words between a secret and the next flag. A blank may have
// split them from a password, and then nothing in their form tells the UI to hide them.
func withoutSplitSecrets(err error, args []string) error {
	message, afterSecret := err.Error(), false
	for _, word := range args {
		if strings.HasPrefix(word, "--") {
			afterSecret = false
		} else if afterSecret {
			message = strings.NewReplacer(strconv.Quote(word), secret.Hidden, " in "+word, " in "+secret.Hidden).Replace(message)
		}
		key, _, isPair := strings.Cut(word, "=")
		afterSecret = afterSecret || strings.Contains(word, "SCRAM-") || secret.HideInValue(word) != word ||
			secret.IsKey(key) && (isPair || strings.Contains(key, "."))
	}
	if message == err.Error() {
		return err
	}
	return errors.New(message)
}

func exitCode(err error) int {
	switch {
	case errors.Is(err, store.ErrInUse):
		return exitInUse
	case failure.IsInvalid(err):
		return exitInvalid
	case failure.IsFound(err):
		return exitFound
	}
	return exitFailed
}
