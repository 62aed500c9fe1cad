package app

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/berth/berth/reservation"
)

func newBackupCommand() *cobra.Command {
	var remote remoteOptions
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save everything that a server has stored",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := remote.client()
			if err != nil {
				return err
			}
			backup, err := client.Backup(cmd.Context())
			if err != nil {
				return err
			}
			return replaceFile(args[0], backup)
		},
	}
	remote.addFlags(cmd.Flags())
	return cmd
}

// replaceFile keeps the file that is there until the new one is whole.
func replaceFile(path string, content []byte) error {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = partial.Write(content)
	err = cmp.Or(err, partial.Sync(), partial.Close())
	if err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}

func newRestoreCommand() *cobra.Command {
	var store storeOptions
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty store from a backup",
		Long:  "Fill an empty store, of either kind, from a file that berth backup wrote. No berth may be running on that store.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := store.config(zap.NewNop())
			if err != nil {
				return err
			}
			backup, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer backup.Close()
			records, err := reservation.Restore(cmd.Context(), config, backup)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "restored %d records\n", records)
			}
			return err
		},
	}
	store.addFlags(cmd.Flags())
	return cmd
}
