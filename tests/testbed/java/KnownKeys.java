import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.hadoop.conf.Configuration;

/** Prints each `yarn.` key in the defaults or the classes of a directory's Hadoop jars. QUEUE stands for a queue's path. */
public class KnownKeys {
  public static void main(String[] arguments) throws Exception {
    List<String> names = new ArrayList<>();
    Configuration defaults = new Configuration(false);
    defaults.addResource("yarn-default.xml");
    defaults.forEach(property -> names.add(property.getKey()));
    for (File file : new File(arguments[0]).listFiles((directory, name) -> name.matches("hadoop-(yarn|mapreduce|common).*"))) {
      try (ZipFile jar = new ZipFile(file)) {
        for (ZipEntry entry : Collections.list(jar.entries())) {
          if (entry.getName().endsWith(".class")) {
            boolean isSchedulerConfiguration = entry.getName().endsWith("/CapacitySchedulerConfiguration.class");
            for (String text : readStringLiterals(new DataInputStream(new BufferedInputStream(jar.getInputStream(entry))))) {
              boolean isSetting = isSchedulerConfiguration && text.matches("[a-z][a-z_-]{4,}");
              names.add(isSetting ? "yarn.scheduler.capacity.QUEUE." + text : text);
            }
          }
        }
      }
    }
    names.stream().filter(name -> name.matches("yarn\\.[\\w.-]*\\w")).forEach(System.out::println);
  }

  /** The string literals in a class file's constant pool. */
  static List<String> readStringLiterals(DataInputStream in) throws IOException {
    in.readLong();
    String[] texts = new String[in.readUnsignedShort()];
    List<Integer> literals = new ArrayList<>();
    for (int index = 1; index < texts.length; index++) {
      switch (in.readByte()) {
        case 1: texts[index] = in.readUTF(); break;
        case 8: literals.add(in.readUnsignedShort()); break;
        case 5: case 6: in.readLong(); index++; break;
        case 7: case 16: in.readShort(); break;
        case 15: in.readByte(); in.readShort(); break;
        default: in.readInt();
      }
    }
    List<String> strings = new ArrayList<>();
    literals.forEach(index -> strings.add(texts[index]));
    return strings;
  }
}
